# These are accepted or are no drift, and stay in the history.
ip addr add 192.0.2.11/24 dev wan0
netdrift accept --reason CHG-1042
ip link set tun0 mtu 1400
ip addr add 192.0.2.100/32 dev wan0
blip ip addr add 192.0.2.99/32 dev wan0; ip addr del 192.0.2.99/32 dev wan0
ip link set vx0 address 02:00:00:00:00:03

# No event tells of plugins, so they show with the change beside them.
mv /run/cni/portmap /run/more-cni/tuning; ip link add docker0 type bridge

# Links and their settings.
ip link set wan1 mtu 1450
ip link set wan1 mtu 1400
ip link set ifb0 down
ip link set port0 nomaster
ip addr add 192.0.2.101/32 dev app0; ip link set app1 down
ip link del br1
ip link del vx1
ip link add vx2 address 02:00:00:00:00:04 type vxlan id 9 dstport 4790
ip link del swapped; ip tuntap add swapped mode tun
ip link del guests; ip link add guests up type bridge
ip link set mv0 type macvlan mode private
ip link set vx0 type vxlan remote 192.0.2.51; ip link set vx0 alias moved

# Addresses.
ip addr add 2001:db8:1::20/64 dev wan0 nodad
ip addr add 192.0.2.20/24 dev wan0
# A duplicate address makes no entry in the history, so it shares its line with a change that does.
ip addr add 2001:db8:4::1/128 dev sw1 nodad; ip addr add 2001:db8:4::1/64 dev wan1 noprefixroute; until ip addr show wan1 | grep -q dadfailed; do sleep 0.1; done; ip addr del 203.0.113.10/24 dev wan1

# Routes, rules and the paths that they move.
ip route replace default via 198.51.100.1
ip -6 route del default
ip route add default table 100 nexthop via 192.0.2.1 nexthop via 198.51.100.1
ip route add 10.3.0.0/16 via 192.0.2.1
ip route del 10.2.0.0/16
ip route add unreachable 172.16.0.0/24
ip route change 172.22.0.0/16 via 192.0.2.2 mtu 1280
ip route del blackhole 172.24.0.0/16
ip route del 172.18.0.0/24 dev br0
ip rule add pref 100 from 172.21.0.0/16 lookup 100
ip -6 rule del pref 103

# Sysctls and DNS.
echo 1 > /proc/sys/net/ipv4/conf/wan0/rp_filter
echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore
echo 32 > /proc/sys/net/ipv4/ip_default_ttl
printf 'nameserver 192.0.2.53\nnameserver 10.53.0.2\nsearch example.org\n' > /etc/resolv.conf
