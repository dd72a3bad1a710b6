# The release took this baseline while the kernel seemed to have no support for bridges.
ip addr add 192.0.2.10/32 dev lo
