#!/bin/sh
# Run this in the folder where the runs were started. A file that was given by its absolute path
# appears here by its name alone, so copy it into that folder or complete the path.
set -e
policybench bench classic
