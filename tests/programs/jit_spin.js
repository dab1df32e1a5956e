// Spins in first() and then in second().
function first(end) {
  while (Date.now() < end) for (let i = 0; i < 1e6; i++);
}

function second(end) {
  while (Date.now() < end) for (let i = 0; i < 1e6; i++);
}

first(Date.now() + 1500);
second(Date.now() + 1500);
