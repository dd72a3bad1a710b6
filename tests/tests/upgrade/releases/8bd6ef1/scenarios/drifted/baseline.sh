ip -batch - <<END
link add wan0 type veth peer name sw0
link add wan1 type veth peer name sw1
link add app0 type veth peer name app1
link set wan0 up
link set sw0 up
link set wan1 up
link set sw1 up
link set app0 up
link set app1 up
link add ignored0 type bridge
addr add 192.0.2.10/24 dev wan0
addr add 2001:db8:1::10/64 dev wan0 nodad
addr add 198.51.100.10/24 dev wan1
addr add 203.0.113.10/24 dev wan1
addr add 198.51.100.20/24 dev wan1 valid_lft 7000 preferred_lft 7000
route add default via 192.0.2.1
route add default via 2001:db8:1::1
route add 10.1.0.0/16 via 192.0.2.1
route add 10.2.0.0/16 via 192.0.2.1
route add local 172.20.0.0/24 dev lo
route add default table 101 nexthop via 192.0.2.1 weight 2 nexthop via 198.51.100.1
rule add pref 101 from 198.51.100.0/24 lookup 101
END
install -D /dev/null /run/cni/bridge
install -D /dev/null /run/cni/portmap
