"""From LLVM text to code that is loaded in this process."""
