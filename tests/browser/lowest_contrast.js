// The lowest contrast ratio of any text on the page, by WCAG's formula.
(() => {
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const linear = (value) => (value / 255 <= 0.04045 ? value / 255 / 12.92 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const luminance = ([red, green, blue]) => 0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue);
  const background = (element) => {
    const colour = channels(getComputedStyle(element).backgroundColor);
    return colour[3] === 0 ? background(element.parentElement) : colour;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE);
  const ratios = [...document.querySelectorAll("main *, #notice")].filter(hasText).map((element) => {
    const pair = [channels(getComputedStyle(element).color), background(element)].map((colour) => luminance(colour) + 0.05);
    return Math.max(...pair) / Math.min(...pair);
  });
  return Math.min(...ratios);
})();
