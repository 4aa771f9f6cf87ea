// Both handlers are broken on purpose.

import { on } from "hookrun";

on("checkout.discount", (cart) => ({ ...cart, discount: "half" }));

on("shipping.cents", () => {
  for (;;);
});
