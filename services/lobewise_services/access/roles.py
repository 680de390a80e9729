"""What a token may do. `lobewise --help` lists these, so this file imports next to nothing."""

from enum import StrEnum


class Role(StrEnum):
    READER = "reader"
    OPERATOR = "operator"
    SCIENTIST = "scientist"
    METRICS = "metrics"
    SENDER = "sender"
