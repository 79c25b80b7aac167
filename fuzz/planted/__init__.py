"""Planted faults: how many bugs of the kinds that people report does the fuzzer find?"""
