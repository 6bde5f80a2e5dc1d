"""medtree-sql beside its peers, on one job at a time."""

from operator import itemgetter

import medtree_sql
from benchmarks import peers
from benchmarks.measure import Clock, columns_of, isolated

# name: (the table, the target)
JOBS = {
    "narrow 10M": ({"rows": 10_000_000}, "payment"),
    "narrow 1M": ({"rows": 1_000_000}, "payment"),
    "NULLs 1M": ({"rows": 1_000_000, "missing": 0.05}, "payment"),
    "300 diseases 3M": ({"rows": 3_000_000, "diseases": 300}, "payment"),
    "300 diseases 3M, NULLs": ({"rows": 3_000_000, "diseases": 300, "missing": 0.05}, "payment"),
    "wide 1M": ({"rows": 1_000_000, "shape": "wide"}, "payment"),
    "dense 1M": ({"rows": 1_000_000, "shape": "dense"}, "payment"),
    "classes 10M": ({"rows": 10_000_000}, "outcome"),
}
_WORSE_FIT = 1.01


def fit_options(path, target="payment"):
    features, by = columns_of(path)
    sizes = {"min_samples_leaf": peers.LEAF, "min_samples_split": 2 * peers.LEAF}
    return {"target": target, "log": target == "payment", "features": features, "by": by, "key": "claim_id"} | sizes


def in_medtree(source, table, options):
    from medtree_sql.db.session import Session

    fit, usages, close = medtree_sql.fit, [], Session.close
    Session.close = lambda session: (usages.append(session.usage), close(session))
    with Clock() as clock:
        model = fit(source, table, **options)
    trees = model.forest.trees
    error = sum(tree.subtrees[-1].risk * tree.root.n for tree in trees) / model.forest.rows_used
    return clock.figures | {"error": error, "statements": usages[0].statements, "rows fetched": usages[0].rows_fetched}


def run(tables, options):
    chosen = [peer for peer in options.peers.split(",") if peers.is_installed(peer)]
    for job, (table, target) in JOBS.items():
        if tables.wants(job):
            path = tables.path(**table)
            work = {peer: (peers.in_python, peer, path, target) for peer in chosen if peer not in ("rpart", "weka")}
            if "rpart" in chosen and table["rows"] <= 1_000_000:
                work["rpart"] = (peers.in_rpart, path, target)
            _race(job, work, (in_medtree, path, "claims", fit_options(path, target)), options)
    if "weka" in chosen and tables.wants("ID3 1M"):
        arff = str(tables.folder / "coded.arff")
        peers.write_coded_arff(tables.path(1_000_000), arff)
        ours = (in_medtree, arff, None, {"target": "outcome", "algorithm": "id3"})
        _race("ID3 1M", {"weka": (peers.in_weka, arff)}, ours, options)


def _fastest(found):
    return min(found, key=lambda name: found[name]["seconds"])


def _race(job, others, ours, options):
    print(f"\n{job}", flush=True)
    found = {name: figures for name, work in others.items() if (figures := isolated(*work, patience=options.patience))}
    rival = {_fastest(found): others[_fastest(found)]} if found else {}
    found["medtree"] = isolated(*ours)
    # In turns, so that a slow spell of the machine falls on both.
    for _ in range(options.repeat - 1):
        for name, work in (rival | {"medtree": ours}).items():
            found[name] = min(found[name], isolated(*work), key=itemgetter("seconds"))
    for name in (*others, "medtree"):
        if not (figures := found.get(name)):
            print(f"  {name:9} stopped after {options.patience:g} s")
            continue
        counts = "".join(f"  {figures[key]:,} {key}" for key in ("statements", "rows fetched") if key in figures)
        print(f"  {name:9}{figures['seconds']:8.2f} s {figures['MB']:6} MB  error {figures['error']:.5f}{counts}")
    own = found.pop("medtree")
    if found:
        fastest = _fastest(found)
        print(f"  {found[fastest]['seconds'] / own['seconds']:.2f}x {fastest}")
        if own["error"] > _WORSE_FIT * min(figures["error"] for figures in found.values()):
            print("  But medtree's tree fits more than 1% worse, so the times do not compare.")
