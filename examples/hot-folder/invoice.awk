# Turns lines of item;quantity;price into an invoice.

BEGIN {
    FS = ";"
    print "Invoice " job
}

NF != 3 {
    print "line " NR " is not item;quantity;price" > "/dev/stderr"
    exit 1
}

{
    printf "%-12s %4d x %6.2f %8.2f\n", $1, $2, $3, $2 * $3
    total += $2 * $3
}

END { printf "%-26s %8.2f\n", "Total", total }
