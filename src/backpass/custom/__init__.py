"""Your own activation and loss, written as NumPy expressions."""

from backpass.custom.activation import Activation
from backpass.custom.loss import Loss

__all__ = ["Activation", "Loss"]
