; Calls function(context, argument) with the stack pointer at %top, and leaves the old one in %save.
; Without optnone, LLVM deletes the restore that follows the call.
define internal void @letrec.on_stack(ptr %context, ptr %function, ptr %argument, ptr %top, ptr %save)
    noinline optnone nounwind "frame-pointer"="all" {
  %old = call ptr @llvm.stacksave.p0()
  store ptr %old, ptr %save
  call void @llvm.stackrestore.p0(ptr %top)
  notail call void %function(ptr %context, ptr %argument)
  call void @llvm.stackrestore.p0(ptr %old)
  ret void
}
