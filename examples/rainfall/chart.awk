# Draws a year of monthly anomalies as bars. Each input is named YYYY-MM.txt and holds one number.

function label(x, y, content) {
    gsub(/&/, "\\&amp;", content)
    gsub(/</, "\\&lt;", content)
    printf "<text x=\"%d\" y=\"%d\">%s</text>\n", x, y, content
}

{
    anomaly[substr(FILENAME, length(FILENAME) - 5, 2) + 0] = $1
    if ($1 * $1 > largest * largest)
        largest = $1 < 0 ? -$1 : $1
}

END {
    axis = 170
    scale = largest > 0 ? 110 / largest : 0
    split("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", names, " ")

    print "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 640 340\"" \
          " font-family=\"sans-serif\" font-size=\"13\" text-anchor=\"middle\">"
    print "<path d=\"M0 0H640V340H0Z\" fill=\"white\"/>"
    label(320, 24, station " " year ": rainfall less the month's mean, in mm")
    for (month = 1; month <= 12; month++) {
        x = 50 * month - 5
        label(x, 326, names[month])
        if (!(month in anomaly))
            continue
        height = anomaly[month] * scale
        wet = height >= 0
        printf "<rect x=\"%d\" y=\"%.1f\" width=\"36\" height=\"%.1f\" fill=\"%s\"/>\n", x - 18,
            wet ? axis - height : axis, wet ? height : -height, wet ? "#2b6cb0" : "#c05621"
        label(x, axis - height + (wet ? -5 : 15), anomaly[month])
    }
    printf "<path d=\"M20 %dH620\" stroke=\"black\"/>\n</svg>\n", axis
}
