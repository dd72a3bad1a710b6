# This is the network that the harness's Nomad cluster gave the release's node.
ip -batch - <<END
link add lan0 type veth peer name sw0
link add wan0 type veth peer name sw1
link set lan0 up
link set sw0 up
link set wan0 up
link set sw1 up
addr add 10.0.0.10/24 dev lan0
addr add 192.0.2.10/24 dev wan0
route add default via 192.0.2.1
END
