"""Policies for payoffs that are linear in an arm's feature vector."""

from hbalgo.linear.crt import Crt
from hbalgo.linear.menu import Menu
from hbalgo.linear.mom import Mom
from hbalgo.linear.oful import Oful
from hbalgo.linear.tofu import Tofu

POLICIES = (Menu, Tofu, Oful, Mom, Crt)
