"use strict";

// whiskers draws the confidence intervals of one series, and hides with it.
function whiskers(series, index, all, values) {
  return {
    type: "custom", name: series.name, z: 10, silent: true, tooltip: {show: false},
    encode: {x: 0, y: [1, 2]},
    data: values.flatMap((v, category) => v && v.confidence > 0 ? [[category, v.low, v.high]] : []),
    renderItem(_, api) {
      const shown = api.currentSeriesIndices().filter(i => i < all.length);
      const shift = series.type === "bar" ? api.barLayout({count: shown.length, ...barGaps})[shown.indexOf(index)].offsetCenter : 0;
      const [x, y1] = api.coord([api.value(0), api.value(1)]), [, y2] = api.coord([api.value(0), api.value(2)]);
      return {type: "line", shape: {x1: x + shift, x2: x + shift, y1, y2}, style: {stroke: "#111", lineWidth: 1.2}};
    },
  };
}

const barGaps = {barGap: "10%", barCategoryGap: "25%", barMaxWidth: 60};

for (const element of document.querySelectorAll("[data-chart]")) {
  const {option, values} = JSON.parse(element.dataset.chart);
  const drawn = option.series.map(series => ({...series, ...barGaps}));
  option.series = drawn.concat(drawn.map((series, i) => whiskers(series, i, drawn, values[i])));
  // A tooltip that is painted, not made of elements, cannot take a name for markup.
  option.tooltip.renderMode = "richText";
  option.tooltip.valueFormatter = value => typeof value === "number" ? String(Number(value.toPrecision(3))) : "-";
  const chart = echarts.init(element);
  chart.setOption(option);
  addEventListener("resize", () => chart.resize());
}
