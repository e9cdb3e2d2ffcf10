"""Passes that take a Relax module's convolutions, and leave the rest of it to the caller's pipeline."""

from tir_conv.relax.passes import LegalizeConvs, ScheduleConvs

__all__ = ["LegalizeConvs", "ScheduleConvs"]
