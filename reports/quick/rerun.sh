#!/bin/sh
set -e
policybench bench quick
