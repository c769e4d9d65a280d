"""The OpenCL back end: a group is a work-group, and the code is OpenCL C 1.2."""
