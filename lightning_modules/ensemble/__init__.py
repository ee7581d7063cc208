"""Bagged boosted trees and small networks, which use the order of the classes."""
