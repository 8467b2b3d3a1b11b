"""What becomes of a setting that was not carried over."""

import re

from esplane.cli.swan.settings import Reader, Section

IDLE = ("0", "no", "none", "%any", "%none")
GATE = "it limits who gets in"
SELECTS = "it limits which packets the tunnel takes"
SERVERS = (
    "esplane asks only the responders that a certificate names, so a revoked peer could get in"
)

# Without these the tunnel would be weaker, or would not come up.
ESSENTIAL = {
    "groups2?|(left|right)groups2": GATE,
    "cert_policy": GATE,
    "handle|module|slot": "esplane reads no smart card or TPM",
    "pubkeys": "esplane takes no raw keys; put each in a self-signed certificate",
    "vips|pools|(left|right)modecfg(client|server)": "esplane has no virtual addresses",
    "(left|right)xauth(client|server)": "XAuth is part of IKEv1, which esplane lacks (RFC 9395)",
    "tfc_padding": "esplane does not pad, so the packets' sizes would show",
    "label|sec_label|policy_label|interface": SELECTS,
    "ocsp_uris?|ocspuri[12]?": SERVERS,
    "mediation|mediated_by": "esplane has no mediation",
    "alsoflip": "write that connection out, with left and right swapped",
}

# esplane does the same without being told.
IMPLIED = {
    "mobike|aggressive|mediation|hostaccess|(left|right)(firewall|hostaccess)": "no",
    "fragmentation|send_certreq|rekey|copy_ecn": "yes",
    "send_cert|(left|right)sendcert": "always|yes",
    "keyingtries": "0|%forever",
    "round": "0|1",
}


def review(reader: Reader, section: Section) -> list[str]:
    """Notes each that can be left behind, and returns a fault for each that cannot."""
    faults = []
    for key, setting in section.remaining():
        cause = next((why for keys, why in ESSENTIAL.items() if re.fullmatch(keys, key)), None)
        if cause and setting.word not in IDLE:
            faults.append(f"{setting}: cannot be carried over: {cause}")
        elif not any(
            re.fullmatch(keys, key) and re.fullmatch(values, setting.word)
            for keys, values in IMPLIED.items()
        ):
            # A value under a misplaced or unknown key may be a secret.
            shown = setting.meaning("...") if re.search("secret|psk|pass|pin", key) else setting
            reader.note(f"{shown}: not carried over")
    return faults
