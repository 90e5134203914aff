"""The checker's rules for the store, and for the files on the hosts."""

import collections

# Each fault that must strike a transfer, and the request that it must cut.
CUTS = {"kill-uploading-mount": "PUT", "kill-fetching-supervisor": "GET"}
MOUNT_DIED = {"ENOTCONN", "ECONNABORTED"}
MISSING_OBJECT = "has no object"


def _is_whole(request):
    return request.get("status") in (200, 201) and request.get("moved", -1) == request.get("size")


def _is_cut_by(fault, request):
    """Part of the object had moved, and the victim hung up only after it was killed."""
    return ((request["method"], request["host"], request["object"])
            == (CUTS[fault["kind"]], fault["victim"], fault["object"])
            and 0 < request.get("moved", 0) < request["size"]
            and request["began"] < fault["struck"] < request["ended"])


def strikes(run):
    """The faults that did strike while their transfer was under way."""
    results = {command["tag"]: command["result"] for command in run.commands}
    return [fault for fault in run.faults if fault["kind"] in CUTS
            and any(_is_cut_by(fault, request) for request in run.requests)
            and (CUTS[fault["kind"]] == "GET" or results.get(fault["command"]) in MOUNT_DIED)]


def cut_transfers_are_retried(run):
    for kind in sorted(CUTS.keys() - {fault["kind"] for fault in strikes(run)}):
        yield f"{kind} never struck while a transfer was under way"
    for fault in run.faults:
        if fault["kind"] in CUTS and fault["outcome"] != "deployed":
            yield f"after {fault['kind']}, {fault['command']} ended in {fault['outcome']}"


def _named(versions):
    return {version["object"] for kept in versions.values() for version in kept} - {None}


def no_object_in_use_is_missing(run):
    """A version that is kept at some moment was kept all the time since its upload."""
    uploaded = {request["object"] for request in run.requests
                if request["method"] == "PUT" and _is_whole(request)}
    last_named = {name: sample["began"] for sample in run.samples
                  for name in _named(sample["versions"])}
    for name in sorted(last_named.keys() - uploaded):
        yield f"a version names {name}, which was never uploaded whole"
    for request in run.requests:
        name = request["object"]
        if request["method"] == "DELETE" and request["ended"] < last_named.get(name, 0):
            yield f"{request['host']} deleted {name}, which a version still named"
    causes = {error["output"] for sample in run.samples for error in sample["fetch-errors"]}
    yield from (f"a fetch failed: {cause}" for cause in sorted(causes) if MISSING_OBJECT in cause)


def _store_differences(ending):
    store, named = ending["store"], _named(ending["versions"])
    wanted = named | {store["foreign"]}
    yield from (f"the store lacks {name}" for name in sorted(wanted - set(store["objects"])))
    yield from (f"the store still has {name}" for name in sorted(set(store["objects"]) - wanted))
    for name in sorted(named ^ set(store["records"])):
        yield f"ZooKeeper {'lacks' if name in named else 'still has'} the record of {name}"
    yield from (f"ZooKeeper still has the upload of {name}" for name in store["uploads"])


def store_holds_what_versions_name(run):
    if run.ending:
        yield from _store_differences(run.ending)


def workers_have_their_files(run):
    shipped = {command["tag"]: command.get("files", {}) for command in run.commands}
    for worker in run.ending["workers"] if run.ending else []:
        if worker["files"] != (wanted := shipped.get(worker["release"])):
            yield (f"worker {worker['worker']} of {worker['id']} has {worker['files']}, "
                   f"and its release {worker['release']} has {wanted}")


def _parts_needed(worker, versions):
    """That of the worker's own version, and that of the one which a rollback would restore."""
    done = [version for version in versions[:-1] if version["rollout"] == "done"]
    own = [version for version in versions if version["release"] == worker["release"]]
    return {version["sha256"] for version in own + done[-1:]}


def _host_leftovers(ending):
    needed = collections.defaultdict(set)
    for worker in ending["workers"]:
        parts = _parts_needed(worker, ending["versions"].get(worker["id"], []))
        needed[worker["supervisor"]] |= {f"topologies/{worker['id']}/{worker['port']}",
                                         *(f"supervisor/parts/{part}" for part in parts)}
    for host, paths in ending["kept"].items():
        yield from (f"{host} still has {path}" for path in paths if path not in needed[host])
    yield from (f"{host} still runs topofs-transfer" for host in ending["transfers"])


def hosts_keep_nothing_unneeded(run):
    if run.ending:
        yield from _host_leftovers(run.ending)


def uncleaned(ending):
    """What the cleanup has yet to do."""
    yield from _store_differences(ending)
    yield from _host_leftovers(ending)


def summary(run):
    def count(method, test):
        return sum(request["method"] == method and test(request) for request in run.requests)

    kinds = collections.Counter(fault["kind"] for fault in strikes(run))
    return (f"the store took {count('PUT', _is_whole)} whole objects, "
            f"served {count('GET', _is_whole)} and "
            f"deleted {count('DELETE', lambda request: request.get('status') == 204)}; "
            f"in mid-transfer: {', '.join(f'{kind} {kinds[kind]}' for kind in CUTS)}")


RULES = [cut_transfers_are_retried, no_object_in_use_is_missing, store_holds_what_versions_name,
         workers_have_their_files, hosts_keep_nothing_unneeded]
