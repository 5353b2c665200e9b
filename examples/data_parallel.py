"""Train the Tree-LSTM on several processes or machines, with Dask.

The workers hold shards of the training set. At each step they get the model and return a gradient.
Tasks have no effects, so Dask may repeat those of a worker that is lost.
"""

import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import tree_lstm
from corpus import Tree
from distributed import Client, Future, LocalCluster
from fitting import at_least
from tree_lstm import Model

import letrec

MODULES = ("corpus", "fitting", "syntax_trees", "treebank", "tree_lstm", "data_parallel")

loss_and_gradient = letrec.value_and_grad(tree_lstm.loss)


def shard_gradient(
    model: Model, shard: list[Tree], picks: np.ndarray, share: float
) -> tuple[float, Model]:
    """Runs on a worker, which compiles on its first call or loads the code from its cache."""
    found = loss_and_gradient(model, [shard[pick] for pick in picks])
    return letrec.tree_map(lambda x: share * x, found)


def distribute(client: Client, trees: list[Tree], count: int) -> list[Future]:
    """Tree `i` goes to shard `i % count`. Unlike `scatter`, a task outlives its worker."""
    return [client.submit(pickle.loads, pickle.dumps(trees[at::count])) for at in range(count)]


def gradient(
    client: Client, model: Model, shards: list[Future], batch: np.ndarray
) -> tuple[float, Model]:
    """The mean loss of the trees with these numbers, and its gradient."""
    places, owners = np.divmod(batch, len(shards))
    parts = [
        client.submit(shard_gradient, model, shard, picks, len(picks) / len(batch), pure=False)
        for number, shard in enumerate(shards)
        if len(picks := places[owners == number])
    ]
    return letrec.tree_map(lambda *terms: sum(terms), *client.gather(parts))


@contextmanager
def local_cluster(workers: int) -> Iterator[str]:
    """Its address. Dask runs the code of anyone who connects, so it listens on loopback only."""
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield cluster.scheduler_address


def connect(address: str) -> Client:
    """A client whose workers can import the example's modules, those that join later too."""
    client = Client(address)
    for name in MODULES:
        client.upload_file(str(Path(__file__).with_name(f"{name}.py")), load=False)
    return client


def main(argv: list[str] | None = None) -> None:
    parser = tree_lstm.command_line(__doc__)
    option = parser.add_argument
    option("--scheduler", metavar="ADDRESS", help="default: start a cluster on this machine")
    option("--workers", type=at_least(1), default=2, help="one shard each, default: %(default)s")
    option("--batch", type=at_least(1), default=500, help="trees in a step, default: %(default)s")
    args = parser.parse_args(argv)
    print(corpus := tree_lstm.load(args.trees, parser.prog))

    rng = np.random.default_rng(args.seed)
    model = tree_lstm.random_model(corpus, args.hidden, rng)
    squares = letrec.tree_map(np.zeros_like, model)
    with ExitStack() as stack:
        address = args.scheduler or stack.enter_context(local_cluster(args.workers))
        try:
            client = stack.enter_context(connect(address))
        except (OSError, ValueError) as error:
            sys.exit(f"{parser.prog}: error: no scheduler at {address}: {error}")
        print(f"training on {address}, which has {len(client.nthreads())} workers")
        shards = distribute(client, corpus.train, args.workers)
        for epoch in range(1, args.epochs + 1):
            order, total = rng.permutation(len(corpus.train)), 0.0
            for batch in np.split(order, range(args.batch, len(order), args.batch)):
                value, found = gradient(client, model, shards, batch)
                model, squares = tree_lstm.adagrad(model, squares, found)
                total += value * len(batch) / len(order)
            score = tree_lstm.accuracy(model, corpus.dev)
            print(f"epoch {epoch}: loss {total:.2f}, dev accuracy {score:.1%}")
    print(f"test accuracy {tree_lstm.accuracy(model, corpus.test):.1%}")


if __name__ == "__main__":
    main()
