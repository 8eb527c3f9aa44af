"""Each shared method alone, fitted and scored on generated features of ImageNet's shape."""

import torch

from oodbench import Batch, Head, Outputs, Reference
from oodbench.metrics import auroc
from oodbench.spec.registry import Registry
from tests.speed import peer
from tests.speed.tools import CLASSES, WIDTH, Generated, show, timed

BANK, QUERIES = 50_000, 2_000
# The peer's cost for these grows in step with the queries, and all of them would take it minutes.
FEWER_QUERIES = {"mds": 256, "rmds": 256}


@torch.no_grad()
def report(folder, device, share):
    source, head, registry = Generated(), torch.nn.Linear(WIDTH, CLASSES).requires_grad_(False), Registry()
    head.weight.data, head.bias.data = torch.tensor(source.weight), torch.tensor(source.bias)
    head.to(device)
    train, labels = (torch.tensor(part, device=device) for part in source.draw(max(5000, round(share * BANK))))
    count = round(share * QUERIES / 2)
    # ID and OOD queries take turns.
    queries = torch.stack([torch.tensor(source.draw(count, strength)[0]) for strength in (0.5, 0.48)], 1)
    queries = queries.flatten(0, 1).to(device)
    train_logits, logits = head(train), head(queries)
    bank = Outputs.of(features=train, logits=train_logits, labels=labels, targets=labels)

    def compare(name, params, make):
        method = registry.find("postprocessors", name).load()(**params)
        our_fit, _ = timed(lambda: method.fit(Reference.of(bank, head=Head.of(head))), at_least=0.3)
        # Other queries each time, since a neighbour search keeps its last answer.
        batches = (Batch(features=queries.roll(2 * i, 0), logits=logits.roll(2 * i, 0)) for i in range(10**6))
        ours, our_score = method.score(next(batches)), float("inf")
        for batch in (next(batches) for _ in range(1 if name in ("knn", "nnguide") else 5)):
            our_score = min(our_score, timed(lambda batch=batch: method.score(batch))[0])
        their_fit, detector = timed(lambda: peer.fit(make().to(device), train, train_logits, labels), at_least=0.3)
        some = min(len(queries), FEWER_QUERIES.get(name, len(queries)) if device.type == "cpu" else len(queries))
        their_score, theirs = timed(lambda: -peer.predict(detector, queries[:some], logits[:some]), at_least=0.3)
        their_score *= len(queries) / some
        first, second = (auroc(scores[:some:2].cpu(), scores[1:some:2].cpu()) for scores in (ours, theirs))
        gap = None if name in peer.OTHER_FORMULA else abs(first - second)
        total = (their_fit + their_score) / (our_fit + our_score)
        return name, our_fit, their_fit, our_score, their_score, their_score / our_score, total, gap

    rows = [compare(name, *pair) for name, pair in peer.pairs(head).items()]
    print(f"A bank of {len(train):,} and {len(queries):,} queries; seconds.\n")
    show(rows, "method", "fit", "peer's", "score", "peer's", "scoring ratio", "ratio in all", "AUROC gap")
