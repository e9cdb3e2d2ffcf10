"""What the hardware offers, as data: one record an instruction, and the intrinsics made from it."""
