"""Everything around the network, from a file to its inputs and from its outputs to an answer.

Training, prediction and exported folders all run this code. It is copied into exports, so it uses
relative imports and needs only NumPy and Pillow (and OpenCV for region proposals).
"""
