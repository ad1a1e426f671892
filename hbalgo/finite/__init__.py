"""Policies that know arms by id alone."""

from hbalgo.finite.uniform import Uniform

POLICIES = (Uniform,)
