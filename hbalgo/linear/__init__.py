"""Policies for payoffs that are linear in an arm's feature vector."""

from hbalgo.linear.crt import Crt
from hbalgo.linear.menu import EstimatedMenu
from hbalgo.linear.mom import Mom
from hbalgo.linear.oful import Oful
from hbalgo.linear.tofu import EstimatedTofu

POLICIES = (EstimatedMenu, EstimatedTofu, Oful, Mom, Crt)
