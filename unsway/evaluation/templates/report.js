document.getElementById("finder").addEventListener("submit", (event) => {
  event.preventDefault();
  const { row, arm, condition } = event.target.elements;
  location.href = `traces/row${row.valueAsNumber}-method${arm.value}-condition${condition.value}.html`;
});
