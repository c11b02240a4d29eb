# @package _global_
defence: null
