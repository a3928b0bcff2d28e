"""The content types of the sample Wagtail site. The launcher installs this file as home/models.py."""

from django.db import models
from wagtail.fields import RichTextField
from wagtail.models import Page
from wagtail.snippets.models import register_snippet


class HomePage(Page):
    pass


class ArticlePage(Page):
    template = "home/home_page.html"

    date = models.DateField("Post date", null=True, blank=True)
    summary = models.CharField(max_length=250, blank=True)
    body = RichTextField(blank=True)

    content_panels = (*Page.content_panels, "date", "summary", "body")


@register_snippet
class Supplier(models.Model):
    name = models.CharField(max_length=100, unique=True)
    phone = models.CharField(max_length=40, blank=True)

    class Meta:
        ordering = ("name",)

    def __str__(self):
        return self.name
