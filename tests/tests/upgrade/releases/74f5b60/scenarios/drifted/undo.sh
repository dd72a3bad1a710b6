mv /run/more-cni/tuning /run/cni/portmap
ip -batch - <<END
link del docker0
link set wan1 mtu 1500
link set mv0 mtu 1500
link set ifb0 up
link set port0 master br0
link set app1 up
link add br1 up type bridge
addr add 172.19.0.1/24 dev br1
link add vx1 address 02:00:00:00:00:02 type vxlan id 7 dstport 8472 local 192.0.2.10
link del vx2
link del swapped
link add swapped type bridge
link set tap0 master guests
link set mv0 type macvlan mode bridge
link set vx0 type vxlan remote 192.0.2.50
addr del 2001:db8:1::20/64 dev wan0
addr del 192.0.2.20/24 dev wan0
addr add 203.0.113.10/24 dev wan1
addr del 2001:db8:4::1/64 dev wan1
route replace default via 192.0.2.1
route add default via 2001:db8:1::1
route del default table 100
route del 10.3.0.0/16
route add 10.2.0.0/16 via 192.0.2.1
route del unreachable 172.16.0.0/24
route change 172.22.0.0/16 via 192.0.2.2 mtu 1300
route add blackhole 172.24.0.0/16
route add 172.18.0.0/24 dev br0 proto kernel scope link src 172.18.0.1
rule del pref 100
END
ip -6 rule add pref 103 to 2001:db8:3::/48 prohibit
echo 2 > /proc/sys/net/ipv4/conf/wan0/rp_filter
echo 0 > /proc/sys/net/ipv4/conf/all/arp_ignore
echo 64 > /proc/sys/net/ipv4/ip_default_ttl
printf 'nameserver 10.53.0.2\nsearch example.com\n' > /etc/resolv.conf
