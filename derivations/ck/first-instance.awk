# Cuts a unit's list of instances, which has one on each line, down to the first.
/^ *DeviceGemmDl</ {
    if (instances++) next
    sub(/,[ \t\r]*$/, "")
}
{ print }
END { exit !instances }
