"""dnsmasq, as a DHCP server with one address to give."""


def serve_dhcp(machine, interface, address, mask="255.255.255.0"):
    return machine.start(
        f"dnsmasq --no-daemon --conf-file=/dev/null --port=0 --interface={interface} --no-ping"
        f" --leasefile-ro --dhcp-authoritative --dhcp-range={address},{address},{mask},2m"
        " --dhcp-option=option:T1,3 --dhcp-option=option:T2,60"
    ).wait_for("IP range")
