"""What passes between the test hosts, as their bridge sees it."""

import contextlib
import socket
from dataclasses import dataclass

ALL_PROTOCOLS = 3
SO_RCVBUFFORCE = 33


@dataclass
class Segment:
    source: str
    target: str
    port: int
    data: bytes


class Tap:
    """Listens on one host's cable."""

    def __init__(self, host: str) -> None:
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self.socket.bind((host, ALL_PROTOCOLS))
        self.socket.setblocking(False)

    def close(self) -> list[Segment]:
        """Gives the TCP segments that have passed."""
        segments = []
        with self.socket, contextlib.suppress(BlockingIOError):
            while frame := self.socket.recv(1 << 17):
                packet = frame[14:]
                if frame[12:14] == b"\x08\x00" and packet[9] == socket.IPPROTO_TCP:
                    tcp = packet[4 * (packet[0] & 15) :]
                    source, target = socket.inet_ntoa(packet[12:16]), socket.inet_ntoa(packet[16:20])
                    segments.append(Segment(source, target, int.from_bytes(tcp[2:4]), tcp[4 * (tcp[12] >> 4) :]))
        return segments
