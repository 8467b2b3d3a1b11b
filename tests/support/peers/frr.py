"""FRR in a namespace of a support.netns.Lab, with files that are all its own."""

import shutil

from support.netns import wait_until


def start_frr(namespace, bgpd_conf):
    folder = namespace.lab.sockets / f"frr-{namespace.label}"
    folder.mkdir()
    namespace.lab.sockets.chmod(0o711)
    shutil.chown(folder, "frr", "frr")
    daemons = {"zebra": "", "bfdd": f"--bfdctl {folder}/bfd", "bgpd": ""}
    if " bfd" not in bgpd_conf:
        del daemons["bfdd"]
    for daemon, options in daemons.items():
        (folder / f"{daemon}.conf").write_text(bgpd_conf if daemon == "bgpd" else "")
        files = f"-f {folder}/{daemon}.conf -i {folder}/{daemon}.pid -z {folder}/zserv {options}"
        namespace.start(f"/usr/lib/frr/{daemon} {files} --vty_socket {folder} -P 0 --log stdout")
        wait_until((folder / f"{daemon}.vty").exists, daemon)


def vtysh(namespace, command):
    folder = namespace.lab.sockets / f"frr-{namespace.label}"
    return namespace.run(["vtysh", "--vty_socket", folder, "-c", command])


def wait_for_route(namespace, subnet, *hops):
    """Until Linux's route to the subnet has these next hops or interfaces."""
    show = f"ip route show {subnet}"
    wait_until(
        lambda: all(hop in namespace.run(show) for hop in hops),
        lambda: f"{hops} on {namespace.label}, not {namespace.run(show)!r}",
    )
