ip addr add 192.0.2.11/24 dev wan0
netdrift accept
ip addr add 192.0.2.100/32 dev wan0
blip ip addr add 192.0.2.99/32 dev wan0; ip addr del 192.0.2.99/32 dev wan0
# No event tells of plugins, so they show with the change beside them.
mv /run/cni/portmap /run/cni/tuning; ip link add docker0 type bridge
ip link set wan1 mtu 1400
ip link set app0 mtu 1300
ip addr add 2001:db8:1::20/64 dev wan0 nodad
ip addr add 192.0.2.20/24 dev wan0
ip addr del 203.0.113.10/24 dev wan1
ip route replace default via 198.51.100.1
ip route add default table 100 nexthop via 192.0.2.1 nexthop via 198.51.100.1
ip route add 10.3.0.0/16 via 192.0.2.1
ip route del 10.2.0.0/16
ip rule add pref 100 from 172.21.0.0/16 lookup 100
