#!/bin/sh
# Run this in the folder where the runs were started. A file that was given by its absolute path
# appears here by its name alone, so copy it into that folder or complete the path.
set -e
policybench bench mujoco --algorithms a2c --tasks Ant-v5
policybench bench mujoco --algorithms a2c --tasks HalfCheetah-v5
policybench bench mujoco --algorithms a2c --tasks Hopper-v5
policybench bench mujoco --algorithms a2c --tasks Walker2d-v5
policybench bench mujoco --algorithms a3c --tasks Ant-v5
policybench bench mujoco --algorithms a3c --tasks HalfCheetah-v5
policybench bench mujoco --algorithms a3c --tasks Hopper-v5
policybench bench mujoco --algorithms a3c --tasks Walker2d-v5
policybench bench mujoco --algorithms actor_critic --tasks Ant-v5
policybench bench mujoco --algorithms actor_critic --tasks HalfCheetah-v5
policybench bench mujoco --algorithms actor_critic --tasks Hopper-v5
policybench bench mujoco --algorithms actor_critic --tasks Walker2d-v5
policybench bench mujoco --algorithms npg --tasks Ant-v5
policybench bench mujoco --algorithms npg --tasks HalfCheetah-v5
policybench bench mujoco --algorithms npg --tasks Hopper-v5
policybench bench mujoco --algorithms npg --tasks Humanoid-v5
policybench bench mujoco --algorithms npg --tasks Walker2d-v5
policybench bench mujoco --algorithms ppo --tasks Ant-v5
policybench bench mujoco --algorithms ppo --tasks HalfCheetah-v5
policybench bench mujoco --algorithms ppo --tasks Hopper-v5
policybench bench mujoco --algorithms ppo --tasks Humanoid-v5
policybench bench mujoco --algorithms ppo --tasks Walker2d-v5
policybench bench mujoco --algorithms ppo_tuned --tasks Ant-v5
policybench bench mujoco --algorithms ppo_tuned --tasks HalfCheetah-v5
policybench bench mujoco --algorithms ppo_tuned --tasks Hopper-v5
policybench bench mujoco --algorithms ppo_tuned --tasks Humanoid-v5
policybench bench mujoco --algorithms ppo_tuned --tasks Walker2d-v5
policybench bench mujoco --algorithms reinforce --tasks Ant-v5
policybench bench mujoco --algorithms reinforce --tasks HalfCheetah-v5
policybench bench mujoco --algorithms reinforce --tasks Hopper-v5
policybench bench mujoco --algorithms reinforce --tasks Walker2d-v5
policybench bench mujoco --algorithms reinforce_baseline --tasks Ant-v5
policybench bench mujoco --algorithms reinforce_baseline --tasks HalfCheetah-v5
policybench bench mujoco --algorithms reinforce_baseline --tasks Hopper-v5
policybench bench mujoco --algorithms reinforce_baseline --tasks Walker2d-v5
policybench bench mujoco --algorithms trpo --tasks Ant-v5
policybench bench mujoco --algorithms trpo --tasks HalfCheetah-v5
policybench bench mujoco --algorithms trpo --tasks Hopper-v5
policybench bench mujoco --algorithms trpo --tasks Humanoid-v5
policybench bench mujoco --algorithms trpo --tasks Walker2d-v5
policybench bench mujoco --algorithms vpg --tasks Ant-v5
policybench bench mujoco --algorithms vpg --tasks HalfCheetah-v5
policybench bench mujoco --algorithms vpg --tasks Hopper-v5
policybench bench mujoco --algorithms vpg --tasks Walker2d-v5
