"""Wires the rules into MetaSchedule: the space, the search, the builder, the runners and the database."""
