import { byId } from "./dom.js";
import { wireTokenForm } from "./token-form.js";

wireTokenForm(() => location.replace(byId("sign-in").dataset.next));
