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
rule add pref 101 to 172.25.0.0/16 lookup 101

link add br0 up type bridge
link add port0 up type veth peer name port1
link set port1 up
link set port0 master br0
addr add 172.18.0.1/24 dev br0
link add br1 up type bridge
addr add 172.19.0.1/24 dev br1
link add guests up type bridge
tuntap add tap0 mode tap
link set tap0 master guests
link add vx0 up address 02:00:00:00:00:01 type vxlan id 42 dstport 4789 local 192.0.2.10 remote 192.0.2.50 dev wan0
link add vx1 address 02:00:00:00:00:02 type vxlan id 7 dstport 8472 local 192.0.2.10
link add mv0 link wan1 up type macvlan mode bridge
link add swapped type bridge
link add ifb0 up type ifb
tuntap add tun0 mode tun
addr add 172.21.0.1 peer 172.21.0.2/32 dev tun0

route add 172.16.0.0/16 via 198.51.100.1
route add 172.22.0.0/16 via 192.0.2.2 mtu 1300
route add 172.23.0.0/16 via 192.0.2.2 proto static metric 50 src 192.0.2.10
route add blackhole 172.24.0.0/16
route add 2001:db8:2::/48 via 2001:db8:1::2 pref high
rule add pref 102 fwmark 0x1 iif app0 lookup 101
END
ip -6 rule add pref 103 to 2001:db8:3::/48 prohibit
echo 2 > /proc/sys/net/ipv4/conf/wan0/rp_filter
echo 1 > /proc/sys/net/ipv6/conf/wan1/accept_dad
install -D /dev/null /run/cni/bridge
install -D /dev/null /run/cni/portmap
install -D /dev/null /run/more-cni/bridge
install -D /dev/null /run/more-cni/loopback
