"""File trees shaped like those of real boards."""

NVPMODEL = "#!/bin/sh\n[ \"$*\" = -q ] || exit 1\necho 'NV Power Mode: {}'\necho {}\n"

# It writes what NVIDIA's does, and refuses the options that the version does not have.
TRTEXEC = """#!/bin/sh
for option; do
    case $option in
    --loadEngine=*) test -s "${{option#*=}}" || exit 1 ;;
    --exportTimes=*) times=${{option#*=}} ;;
    --shapes=images:1x3x32x32 | --warmUp=* | --duration=* | --iterations=* | --exposeDMA) ;;
    *) echo "Unknown option: $option"; exit 1 ;;
    esac
done
echo '[{{"computeMs": {0}, "latencyMs": 99}}, {{"computeMs": {0}, "latencyMs": 97}}]' >"$times"
"""


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that a reader in another process never sees half a file.
        partial = path.with_suffix(".partial")
        partial.write_text(f"{content}\n")
        partial.chmod(0o755)
        partial.replace(path)
    return root


def _power_monitor(number, rails):
    node = f"sys/class/hwmon/hwmon{number}"
    files = {
        f"{node}/name": "ina3221",
        f"{node}/update_interval": 430,
        f"{node}/in7_label": "sum of shunt voltages",
        f"{node}/in7_input": 9999,
    }
    for channel, (label, millivolts, milliamps) in enumerate(rails, 1):
        files |= {
            f"{node}/in{channel}_label": label,
            f"{node}/in{channel}_input": millivolts,
            f"{node}/curr{channel}_input": milliamps,
        }
    return files


def _numbered(stem, field, entries):
    files = {}
    for number, (kind, value) in enumerate(entries.items()):
        files |= {
            f"sys/class/thermal/{stem}{number}/type": kind,
            f"sys/class/thermal/{stem}{number}/{field}": value,
        }
    return files


def _orin(model, revision, gpu, gpu_hz, counters):
    policy = "sys/devices/system/cpu/cpufreq/policy0"
    return {
        "sys/firmware/devicetree/base/model": f"{model}\0",
        "etc/nv_tegra_release": f"# {revision}, GCID: 38968081, BOARD: generic, EABI: aarch64",
        "sys/class/devfreq/15340000.vic/cur_freq": 115_200_000,
        **{
            f"sys/class/devfreq/{gpu}/{end}_freq": hz
            for end, hz in zip(("min", "cur", "max"), gpu_hz, strict=True)
        },
        f"{policy}/scaling_min_freq": 729_600,
        f"{policy}/scaling_cur_freq": 1_190_400,
        f"{policy}/scaling_max_freq": 1_344_000,
        f"{policy}/scaling_governor": "schedutil",
        "sys/class/hwmon/hwmon0/name": "pwmfan",
        f"sys/class/hwmon/hwmon{counters}/name": "soctherm_oc",
        **{f"sys/class/hwmon/hwmon{counters}/oc{number}_event_cnt": 0 for number in (1, 2, 3)},
        **_numbered(
            "cooling_device",
            "cur_state",
            {"cpufreq-cpu0": 0, f"devfreq-{gpu}": 0, "pwm-fan": 2, "hot-surface-alert": 1},
        ),
    }


def orin_nano(root):
    model = "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super"
    hz = (306_000_000, 612_000_000, 918_000_000)
    zones = {"cpu-thermal": 48_500, "gpu-thermal": 49_250, "cv0-thermal": "", "tj-thermal": 51_000}
    write(
        root,
        {
            **_orin(model, "R36 (release), REVISION: 4.3", "17000000.gpu", hz, counters=3),
            **_power_monitor(
                1, [("VDD_IN", 5000, 1600), ("VDD_CPU_GPU_CV", 5000, 600), ("VDD_SOC", 5000, 400)]
            ),
            **_numbered("thermal_zone", "temp", zones),
            "usr/sbin/nvpmodel": NVPMODEL.format("25W", 1),
        },
    )
    # A zone whose block is powered down fails when it is read.
    unreadable = root / "sys/class/thermal/thermal_zone2/temp"
    unreadable.unlink()
    unreadable.mkdir()
    return root


def agx_orin(root):
    """After `jetson_clocks`, with a second power monitor and a zone that is offline."""
    model, hz = "NVIDIA Jetson AGX Orin Developer Kit", (1_300_500_000,) * 3
    rails = [("VDD_GPU_SOC", 20_000, 800), ("VDD_CPU_CV", 20_000, 100), ("VIN_SYS_5V0", 5000, 1400)]
    return write(
        root,
        {
            **_orin(model, "R39 (release), REVISION: 2.1", "17000000.ga10b", hz, counters=11),
            **_power_monitor(2, rails),
            **_power_monitor(3, [("NC", 0, 0), ("VDDQ_VDD2_1V8AO", 5000, 500), ("NC", 0, 0)]),
            **_numbered("thermal_zone", "temp", {"cv0-thermal": -256_000, "tj-thermal": 66_125}),
            "usr/sbin/nvpmodel": NVPMODEL.format("MAXN", 0),
        },
    )
