# A bridge proves the support.
ip link add br0 type bridge
