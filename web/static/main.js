document.body.append("Nightlog");
