#!/bin/sh
set -e
policybench bench classic
policybench bench classic --algorithms ppo trpo --tasks Pendulum-v1
