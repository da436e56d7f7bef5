# What every job here shares. MLS_CONFIG names a configuration that has the bdev secure0.
ioengine=spdk_bdev
spdk_json_conf=${MLS_CONFIG}
filename=secure0
thread=1
# Remove these two to use hugepages, as an NVMe drive requires.
env_context=--no-huge
spdk_mem=1024
