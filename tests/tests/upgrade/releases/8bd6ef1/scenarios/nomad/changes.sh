# The agent is already running, and notices neither change.
ip link add docker0 up type bridge; ip addr add 172.17.0.1/16 dev docker0
ip addr del 192.0.2.10/24 dev wan0; ip addr add 198.51.100.77/24 dev wan0; ip route add default via 198.51.100.1
