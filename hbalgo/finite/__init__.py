"""Policies that know arms by id alone."""

from hbalgo.finite.adatinf import Adatinf
from hbalgo.finite.ape import Ape
from hbalgo.finite.estimated import EstimatedHtinf, EstimatedOpttinf
from hbalgo.finite.robust_ucb import RobustUcb
from hbalgo.finite.tsallis_inf import TsallisInf
from hbalgo.finite.uniform import Uniform

POLICIES = (EstimatedHtinf, EstimatedOpttinf, Adatinf, TsallisInf, RobustUcb, Ape, Uniform)
