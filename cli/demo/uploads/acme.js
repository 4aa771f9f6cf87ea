import { api, log, on, reject } from "hookrun";

on("checkout.discount", async (cart) => {
  if ((await api.customers.orders(cart.customer)) >= 10) return { ...cart, discount: cart.cents / 10 };
});

on("order.validate", (cart) => {
  if (cart.cents > 100_000) reject("Please call us about an order of this size.");
});

on("order.created", (cart, { delivery }) => log.info(`an order of ${cart.cents} cents, as ${delivery.id}`));
