"""Which of DPDK's drivers a device needs, and whether it is installed."""

import json
import re
from pathlib import Path

from esplane.cli.doctor.machine import Finding

INTEL, NVIDIA = 0x8086, 0x15B3
FIRST_MLX5 = 0x1011
# For naming a driver that is missing. One that is installed lists its own devices.
BY_VENDOR = {
    0x14E4: "net_bnxt",
    0x15AD: "net_vmxnet3",
    NVIDIA: "net_mlx5",
    0x1AE0: "net_gve",
    0x1AF4: "net_virtio",
    0x1D0F: "net_ena",
    INTEL: "net_e1000",
}
CRYPTO_BY_VENDOR = {0x1022: "crypto_ccp", 0x1AF4: "crypto_virtio", INTEL: "common_qat"}
INTEL_DEVICES = {
    "net_iavf": "154c 1571 1889 374d 37cd",
    "net_igc": "0d9f 125b 125c 125d 125f 15f2 15f3 15f8 3100 3102 5502 5503",
    "net_i40e": """0cf8 0d58 0dd2 0dda 101f 104e 104f 1572 1574 1580 1581 1583 1584 1585 1586
        1587 1588 1589 158a 158b 15ff 374c 37ce 37cf 37d0 37d1 37d2 37d3""",
    "net_ice": """0dbd 0dcd 124c 124d 124e 124f 12d1 12d2 12d3 12d5 12d8 12da 12dc 12dd 12de 151d
        1591 1592 1593 1599 159a 159b 1888 188a 188b 188c 188d 188e 1890 1891 1892 1893 1894 1897
        1898 1899 189a 579c 579d 579e 579f""",
    "net_ixgbe": """10b6 10c6 10c7 10c8 10db 10dd 10e1 10ec 10ed 10f1 10f4 10f7 10f8 10f9 10fb
        10fc 1507 1508 150b 1514 1515 1517 151c 1528 1529 152a 152e 1530 154a 154d 154f 1557 1558
        155d 1560 1563 1564 1565 15a8 15a9 15aa 15ab 15ac 15ad 15ae 15b0 15b4 15c2 15c3 15c4 15c5
        15c6 15c7 15c8 15ca 15cc 15ce 15d1 15e4 15e5 57ad 57ae 57af 57b0 57b1 57b2""",
}
# A virtual device's name begins with the key.
VIRTUAL = {f"net_{name}": f"net_{name}" for name in ("af_xdp", "memif", "null", "pcap", "tap")} | {
    "virtio_user": "net_virtio",
    "net_virtio_user": "net_virtio",
    "net_vhost": "net_vhost",
    "crypto_aesni_mb": "crypto_ipsec_mb",
    "crypto_aesni_gcm": "crypto_ipsec_mb",
    "crypto_openssl": "crypto_openssl",
    "crypto_scheduler": "crypto_scheduler",
}


def usual_driver(vendor: int, device: int) -> str | None:
    for driver, devices in INTEL_DEVICES.items():
        if vendor == INTEL and f"{device:04x}" in devices.split():
            return driver
    return "net_mlx4" if vendor == NVIDIA and device < FIRST_MLX5 else BY_VENDOR.get(vendor)


def claimed_devices(library: Path) -> set[tuple[int, int]]:
    """Each driver carries a description of itself, for dpdk-pmdinfo."""
    texts = re.findall(rb"PMD_INFO_STRING= *(\{.*?\})\0", library.read_bytes())
    return {(ids[0], ids[1]) for text in texts for ids in json.loads(text).get("pci_ids", [])}


class Drivers:
    """DPDK's folder of drivers, such as pmds-23.0."""

    def __init__(self, folder: Path) -> None:
        self.abi = int(re.findall(r"\d+", folder.name)[0])
        self.installed = {
            path.name.partition(".")[0].removeprefix("librte_"): path
            for path in folder.glob("librte_*.so*")
            if path.exists()
        }

    def for_pci(self, vendor: int, device: int, is_nic: bool) -> str | None:
        """The driver that would take it, installed or not."""
        usual = (usual_driver(vendor, device) if is_nic else CRYPTO_BY_VENDOR.get(vendor)) or ""
        # Others may list the same device, and take it only when an argument asks them to.
        if usual and usual not in self.installed:
            return usual
        others = [name for name in self.installed if name.startswith("net_") == is_nic]
        for name in filter(None, [usual, *others]):
            if (vendor, device) in claimed_devices(self.installed[name]):
                return name
        return None

    def package(self, driver: str) -> str:
        return f"librte-{driver.replace('_', '-')}{'-' * driver[-1].isdigit()}{self.abi}"

    def check(self, subject: str, driver: str) -> Finding:
        if driver in self.installed:
            return Finding("ok", subject, f"DPDK's driver {driver} is installed")
        cure = f"apt install {self.package(driver)}"
        return Finding("fault", subject, f"DPDK's driver {driver} is not installed", cure)
