{ total += $1 }
END { printf "%.1f\n", total }
