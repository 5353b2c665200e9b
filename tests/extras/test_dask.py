"""examples/data_parallel.py on a cluster of two worker processes."""

import os
import re
import signal
from contextlib import suppress

import numpy as np
import pytest
from scripts import example

import letrec

distributed = pytest.importorskip("distributed", reason="needs the `dask` extra")
psutil = pytest.importorskip("psutil", reason="comes with the `dask` extra")


def killer(mark):
    """A plugin that kills the first worker to start on a gradient."""

    class Killer(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and key.startswith("shard_gradient"):
                with suppress(FileExistsError):
                    mark.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


def listening_hosts():
    processes = [psutil.Process(), *psutil.Process().children()]
    sockets = (socket for process in processes for socket in process.net_connections())
    return {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}


def test_two_workers_train_and_give_the_gradient_of_one_process(tmp_path, capsys):
    """One test, because the cluster and its compilations are what takes the time."""
    script, tree_lstm = example("data_parallel"), example("tree_lstm")
    # The label of a sentence is that of its last word.
    lines = [f"({b} ({a} w{a}) ({b} w{b}))" for a in range(5) for b in range(5)]
    lines += [f"({a} ({b} w{b}) ({a} (0 w0) ({a} w{a})))" for a in range(5) for b in range(5)]
    for split in ("train", "dev", "test"):
        (tmp_path / f"{split}.txt").write_text("\n".join(lines))
    corpus, rng = example("treebank").load(tmp_path), np.random.default_rng(0)
    model, batch = tree_lstm.random_model(corpus, 12, rng), rng.permutation(50)[:21]
    want, _ = letrec.ravel(script.loss_and_gradient(model, [corpus.train[i] for i in batch]))

    with script.local_cluster(2) as address:
        assert listening_hosts() == {"127.0.0.1"}
        flags = f"--scheduler {address} --hidden 12 --batch 25 --epochs 6".split()
        script.main([*flags, "--trees", str(tmp_path)])
        assert float(re.search(r"test accuracy (.+)%", capsys.readouterr().out)[1]) > 90

        with distributed.Client(address) as client:
            shards = script.distribute(client, corpus.train, 2)

            def check():
                got, _ = letrec.ravel(script.gradient(client, model, shards, batch))
                np.testing.assert_allclose(got, want, 1e-4, 1e-6)

            check()
            before = client.run(os.getpid)
            assert len({os.getpid(), *before.values()}) == 3

            scale = np.arange(3.0)
            closure = letrec.grad(lambda x: (scale * x).sum())
            assert client.submit(closure, 1.0).result() == 3.0

            client.register_plugin(killer(tmp_path / "killed"))
            check()
            assert len(before.keys() & client.nthreads().keys()) == 1


def test_an_address_that_is_none_gets_a_message(tmp_path):
    for split in ("train", "dev", "test"):
        (tmp_path / f"{split}.txt").write_text("(1 word)")
    with pytest.raises(SystemExit, match=r"no scheduler at tpc:\S+: .*tpc"):
        example("data_parallel").main(["--scheduler=tpc://127.0.0.1:1", f"--trees={tmp_path}"])
