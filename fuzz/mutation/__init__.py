"""Mutation testing: how many one-edit faults in the real kernels does the fuzzer find?"""
