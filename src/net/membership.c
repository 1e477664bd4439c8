#include "net/membership.h"

#include <math.h>

#include "base/sizes.h"

/* Whatever a peer says is held below this, so that sums of it stay finite. */
static const double HUGE_AMOUNT = 1e12, LEAST_PRIORITY = 0.01;

static json_t *amount_json(double amount) { return json_real(fmin(amount, HUGE_AMOUNT)); }

static json_t *menu_json(const Menu *menu) {
    const Member *member = &menu->member;
    json_t *offers = json_array();
    for (size_t i = 0; i < member->offer_count; i++) {
        const Offer *offer = &member->offers[i];
        json_array_append_new(
            offers,
            json_pack("{sI, so, so, so, so, so, so}", "plan", (json_int_t)menu->plans[i], "cut",
                      json_text(menu->cuts[i].text), "own", amount_json(offer->own_seconds), "edge",
                      amount_json(offer->edge_seconds), "bytes", amount_json(offer->bytes),
                      "transfer", amount_json(offer->transfer_seconds), "joules",
                      amount_json(offer->joules)));
    }
    return json_pack(
        "{so, so, so, so, so, so, so}", "model", json_text(menu->model.text), "rate",
        amount_json(menu->link_rate), "interval", amount_json(member->interval_seconds), "priority",
        amount_json(member->priority), "deadline", amount_json(member->deadline_seconds), "watts",
        amount_json(member->waiting_watts), "offers", offers);
}

void application_write(json_t *header, const Application *application) {
    json_object_set_new(header, "device",
                        json_pack("{ss, so, sI, so*}", "id", application->id, "measured",
                                  amount_json(application->measured_seconds), "requests",
                                  (json_int_t)application->requests, "menu",
                                  application->has_menu ? menu_json(&application->menu) : nullptr));
}

static double amount(const json_t *object, const char *key) {
    return json_amount(object, key, HUGE_AMOUNT);
}

static ShortText word(const json_t *object, const char *key) {
    ShortText text = {""};
    text_append(text.text, sizeof text, "%s", json_word(object, key));
    return text;
}

static bool read_menu(Menu *menu, const json_t *source) {
    const json_t *offers = json_object_get(source, "offers");
    if (json_array_size(offers) == 0)
        return false;
    menu->member = (Member){.offer_count = MIN(json_array_size(offers), MAX_OFFERS),
                            .interval_seconds = amount(source, "interval"),
                            .priority = fmax(amount(source, "priority"), LEAST_PRIORITY),
                            .deadline_seconds = amount(source, "deadline"),
                            .waiting_watts = amount(source, "watts")};
    menu->model = word(source, "model");
    menu->link_rate = amount(source, "rate");
    for (size_t i = 0; i < menu->member.offer_count; i++) {
        const json_t *offer = json_array_get(offers, i);
        menu->plans[i] = (uint32_t)json_amount(offer, "plan", UINT32_MAX);
        menu->cuts[i] = word(offer, "cut");
        menu->member.offers[i] =
            (Offer){amount(offer, "own"), amount(offer, "edge"), amount(offer, "bytes"),
                    amount(offer, "transfer"), amount(offer, "joules")};
    }
    return true;
}

bool application_read(Application *application, const json_t *header) {
    const json_t *source = json_object_get(header, "device");
    const char *id = json_word(source, "id");
    if (strspn(id, "0123456789abcdef") != MEMBER_ID_DIGITS || id[MEMBER_ID_DIGITS])
        return false;
    memcpy(application->id, id, sizeof application->id);
    application->measured_seconds = amount(source, "measured");
    application->requests = amount(source, "requests");
    application->has_menu = read_menu(&application->menu, json_object_get(source, "menu"));
    return true;
}

void ruling_write(json_t *header, Ruling ruling) {
    json_object_set_new(header, "ruling",
                        json_pack("{sb, so*, so*}", "known", ruling.is_known, "plan",
                                  ruling.is_binding ? json_integer(ruling.plan) : nullptr, "pace",
                                  ruling.pace > 0 ? amount_json(ruling.pace) : nullptr));
}

bool ruling_read(Ruling *ruling, const json_t *header) {
    const json_t *source = json_object_get(header, "ruling");
    *ruling = (Ruling){json_is_true(json_object_get(source, "known")),
                       json_object_get(source, "plan") != nullptr,
                       (uint32_t)json_amount(source, "plan", UINT32_MAX), amount(source, "pace")};
    return source != nullptr;
}
